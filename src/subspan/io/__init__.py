"""Tables and ratings lists in files, as people save them.

Every command reads through ``read_table``. A file that could be read in two ways raises a
``ValueError`` that names the place and the option that settles it.
"""

from subspan.io.ids import match_ids
from subspan.io.lists import LongList
from subspan.io.options import Options
from subspan.io.reading import read_observations, read_pairs, read_table
from subspan.io.roles import Role
from subspan.io.table import Column, Table
from subspan.io.writing import check_folder, check_target, write_frame, write_table

__all__ = [
    "Column",
    "LongList",
    "Options",
    "Role",
    "Table",
    "check_folder",
    "check_target",
    "match_ids",
    "read_observations",
    "read_pairs",
    "read_table",
    "write_frame",
    "write_table",
]
