"""Fields that are declared once, and the parsing of their values."""

from jaxrl_book.settings.fields import (
    MAIN,
    Settings,
    fields_of,
    groups_of,
    register_floats_as_leaves,
    setting,
)

__all__ = ["MAIN", "Settings", "fields_of", "groups_of", "register_floats_as_leaves", "setting"]
