"""The Bayes point: the mean of a Gaussian prior on f, given the labels.

    train         from a training set to a fit. Its steps are the next five.
    weights       what weights and repeated samples mean
    prior         the kernel, with its gamma
    choice        which solver to use
    solvers       run that solver on all the binary problems
    calibration   the factor that turns f into log odds
    centre        one problem, by ``noise``, then ``ep``, and then perhaps ``sampling``
    core          EP on the samples in doubt: the solver for many samples, and a start for fewer
    ensemble      the mean of perceptrons
    latent        what is kept of the posterior, for its variances at new samples
    posterior     what more is kept after a fit on the whole matrix, for draws and their bounds

Throughout, a sample's *score* is y·f(x).
"""
