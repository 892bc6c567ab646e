"""The support vector classifier. Start reading at ``train``.

train         from a training set to a fit
solutions     all the binary problems, batch by batch, for one C or a path of them
binary        one batch's dual problems, for a soft or a hard margin
hinge         what solved duals say about slack, the objective and the duality gap
linear        a linear model's way back from the centred samples
nu, budget    the searches for the C that gives a share of support vectors, or a sum of slack
folds         held-out decision values, to which ``sigmoid`` fits probabilities
compression   the evidence for the compression bounds: a ``verdict`` from a ``band`` of samples
"""
