"""Gathers outputs that come apart into whole examples, by table and id.

A classifier's first output stands, even a null, and one that gives none is silent. `stream` keeps
examples on a changelog until they close; `memory` has them all at hand, and so needs no timeout.
"""
