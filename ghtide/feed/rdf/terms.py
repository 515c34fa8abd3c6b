# MOVED: ghtide.feed.rdf.graph
from ghtide.feed.rdf.graph import DECLARATIONS as DECLARATIONS
from ghtide.feed.rdf.graph import PREFIXES as PREFIXES
from ghtide.feed.rdf.graph import SUBSET as SUBSET
from ghtide.feed.rdf.graph import Node as Node
from ghtide.feed.rdf.graph import Term as Term
from ghtide.feed.rdf.graph import digest as digest
from ghtide.feed.rdf.graph import from_lines as from_lines
from ghtide.feed.rdf.graph import from_turtle as from_turtle
from ghtide.feed.rdf.graph import term as term
from ghtide.feed.rdf.graph import time_literal as time_literal
from ghtide.feed.rdf.graph import to_lines as to_lines
from ghtide.feed.rdf.graph import to_turtle as to_turtle
