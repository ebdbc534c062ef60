"""The registry has every key that a command writes, and docs/keys.md is made from it."""

import runpy
import unittest

import names
from command import REPOSITORY

SCRIPT = runpy.run_path(str(REPOSITORY / "scripts" / "keys_doc.py"))
TABLES = ("results", "summary", "ceilings", "sweep", "sources")


class Keys(unittest.TestCase):
    def test_every_key_of_a_row_is_registered(self):
        """test_names.py shows that names.txt has every key that the commands write."""
        written = {
            key
            for heading, key in names.listed()
            if heading == "JSON: machine" or heading.rpartition(" > ")[2] in TABLES
        }
        self.assertGreater(len(written), 200)
        self.assertEqual(written.difference(SCRIPT["registered"]()), set(), "add these to keys.def")

    def test_the_document_is_current(self):
        is_current = SCRIPT["DOCUMENT"].read_text() == SCRIPT["document"]()
        self.assertTrue(is_current, "run scripts/keys_doc.py")
