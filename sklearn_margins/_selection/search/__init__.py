"""What ``MaxMarginSVCCV`` and ``SVRCV`` share.

base             the fit of either, from its arguments to its attributes
routing          which metadata go to the splitter and to each scorer
grid             the candidates of a plain search
adaptive         those of kernel="auto", each proposed in the light of the scores so far
feature_weights  the weights that it tries, from the gradients of earlier candidates
scoreboard       the score of each candidate on each fold that it has been given
trials           the unit of work: one fold, with one kernel and several values of C
classifier_fold, regressor_fold
                 how each kind of machine does that work
"""
