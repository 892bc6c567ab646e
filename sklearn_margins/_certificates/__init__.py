"""From a fitted estimator to a bound on its error.

certify, scorers   the two ways in. ``questions`` reads the metrics that ``certify`` is asked for.
subject            finds the model inside Pipelines and searches, with its evidence
bound              applies a theorem to that evidence, and pays for every choice out of δ
theorems           each says which evidence it needs, and reads nothing else
held_out           what held-out samples show, and whether they really are held out
certificate        the result, with ``report`` for several
"""
