"""``LocalClassifier``: one exact model in each cell of the input space.

classifier          the estimator
fit                 the steps of a fit, wherever the samples are
template            what all cells share: the estimator, with gamma and class weights resolved
cell_fit            the fit of one cell
blocks              some of the training samples, and what is counted of them
in_memory, on_dask  the two places where samples may be, behind the same methods
"""
