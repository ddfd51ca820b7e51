"""The accelerator's config, its instruction encoding, the program file and static checks."""
