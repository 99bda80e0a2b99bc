"""A run's report. Its parts are plain data, which is written both as Markdown and as one HTML page."""
