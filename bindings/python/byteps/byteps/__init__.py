"""BytePS's names for libask.byteps."""
