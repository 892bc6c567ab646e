"""``LocalClassifier`` and ``LocalRegressor``: one exact model in each cell of the input space.

classifier, regressor  the two estimators, and in ``estimator`` what they share
train                  the steps of a fit, wherever the samples are
tree                   the cuts
template               what all cells share: the estimator, with gamma and class weights resolved
cell_fit               the fit of one cell
model                  how the cells' answers make one
compression            how their compression sets make one
blocks                 some of the training samples, and what is counted of them
in_memory, on_dask     the two places where samples may be, behind the same methods
"""
