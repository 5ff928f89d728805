"""Names, compressed adjacency, walking and segment operations."""

from kgrl.graph.adjacency import Graph
from kgrl.graph.names import Names
from kgrl.graph.segments import Segments
from kgrl.graph.walk import Actions, Environment

__all__ = ["Actions", "Environment", "Graph", "Names", "Segments"]
