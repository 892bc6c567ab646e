"""The interior point method, for problems on which SMO stalls.

method     which points it is given, and in which form
mehrotra   its iterations
newton     the linear algebra of one iteration
factor     explicit features for a kernel matrix of low rank
"""
