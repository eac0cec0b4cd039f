"""Interest points of networks and handcrafted detectors."""

from fixjax.points.corners import harris
from fixjax.points.evidence import cnn_fixations, trace_evidence
from fixjax.points.hessian import surf
from fixjax.points.pointset import PointSet, union
from fixjax.points.responses import max_response

__all__ = ["PointSet", "cnn_fixations", "harris", "max_response", "surf", "trace_evidence", "union"]
