"""The Bayes point: the mean of a Gaussian prior on f, given the labels.

    train         from a training set to a fit. Its steps are the next five.
    weights       what weights and repeated samples mean
    prior         the kernel, with its gamma
    choice        which solver to use
    solvers       run that solver on all the binary problems
    calibration   the factor that turns f into log odds
    centre        one problem, by ``noise``, then ``ep``, and then perhaps ``sampling``
    ensemble      the mean of perceptrons, for more samples than those can hold
    posterior     what is kept of the posterior, for variances, draws and the bounds on them

Throughout, a sample's *score* is y·f(x).
"""
