"""What all the machines share: the data that go in, and the model and evidence that come out.

Each machine has a function ``train(data, options)`` that returns a ``Fit``. Its ``model`` is what
predicts, and its ``evidence`` is all that the bounds may read.
"""
