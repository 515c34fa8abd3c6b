"""The command line: each handler parses its flags, calls the library and renders the result.

Every start imports all the commands, so they import anything heavy inside their functions.
"""
