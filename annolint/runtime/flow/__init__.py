"""The recorder behind `annotate`: follows where each size and dtype of a run comes from.

Beside every value the `interpreter` keeps a shadow, in which a size is a `Term` over the model's
settings and inputs. Two axes then have one name because their terms are equal, and never because
their numbers happen to be.
"""
