"""Whether a mixture-of-experts model reuses its experts enough for them to be cached or streamed.

Replaying a trace needs numpy. Recording one (`direct`, `store`, `model`, `tracer`) needs torch and transformers too.
"""

FORMAT = 1  # of our trace files
MIB = 1 << 20
