"""A model server that does what the prompt tells it to. The directives are in docs/contributing/lab.md.

`script` decides what to do, `server` does it, and a `vendor.Vendor` puts it in one API's words.
"""
