"""Bytes to one document of statements, scopes and attached notes. The only user of libcst."""
