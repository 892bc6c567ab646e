"""The kernel perceptron: exactly the updates of the naive loop, for all binary problems at once.

    train, stream   from a whole training set, or from one more batch, to a fit
    run             from the parameters to one call of the solver, and from its run to functions
    solve           the solver's way in
    learner         what a mistake is, its record, and when a run ends
    primal, dual    drive the learner: with w for the linear kernel, or with the values of f
    history, vote   the averaged and the voted perceptron
    evidence        the mistakes, and what Novikoff's theorem says of them

A *row* is a sample's row of the Gram.
"""
