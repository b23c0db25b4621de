"""Makes HCL of a job file that is a template, as far as that can be done without its values.

`marks` finds the placeholders and directives of each language, and `detection` tells from them
which language a file is in. `branches` nests the directives, `conditions` chooses the branches to
follow, and `filling` writes the HCL, while `surroundings` tells it where in that HCL it is.
"""
