"""Importing this plays DMLC_ROLE until the job ends, as it does in BytePS."""

from libask.byteps._roles import serve

serve()
