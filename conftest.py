"""Settings for every test, the examples in docstrings and pages among them."""

import os
import signal

os.environ["MPLBACKEND"] = "Agg"
# A shell starts background jobs with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
