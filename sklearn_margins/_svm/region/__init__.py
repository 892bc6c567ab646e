"""The machines whose one function marks out a region: a regression's tube, or one class's boundary.

train          from samples to a fit
formulations   their dual problems
widening       how much wider the region must be, for the bounds to be about it
"""
