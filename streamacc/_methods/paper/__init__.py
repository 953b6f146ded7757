"""The methods of Platanios, Blum and Mitchell, "Estimating Accuracy from Unlabeled Data", UAI 2014.

For a set A of classifiers, e_A is the chance that all of A are wrong and a_A the chance that all
of A agree. Only a_A can be seen, and for a pair a_ij = 1 − e_i − e_j + 2·e_ij.
"""
