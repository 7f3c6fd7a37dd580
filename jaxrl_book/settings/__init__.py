"""Fields that are declared once, and the parsing of their values."""

from jaxrl_book.settings.fields import Settings, fields_of, register_floats_as_leaves, setting

__all__ = ["Settings", "fields_of", "register_floats_as_leaves", "setting"]
