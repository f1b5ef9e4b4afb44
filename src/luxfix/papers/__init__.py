"""Published experiments, rebuilt from luxfix's own simulator and methods.

Each paper is a package with `reproduce(study) -> Page`. The page's first table is its headline.
"""
