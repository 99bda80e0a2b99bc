"""Seeded fleets of residents, lent and judged. Nothing here shares code with sublet."""
