import os

# Tests already run on every core, so threads of their own would only fight.
for name in ("OPENBLAS_NUM_THREADS", "CROWDFIELD_THREADS"):
    os.environ.setdefault(name, "1")
