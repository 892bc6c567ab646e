"""The five support vector machines.

classifier   from labels to a fitted SVC or NuSVC
region       from samples to a fitted SVR, NuSVR or one-class SVM
solver       the one solver of all their dual problems
proof        which samples the exact optimum can depend on, for the compression bounds
options      their parameters
export       a fitted model as one of scikit-learn's
"""
