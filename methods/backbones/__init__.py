"""The models that gradient methods train."""

from mnar.methods.backbones.base import Backbone, Offsets
from mnar.methods.backbones.fm import FM
from mnar.methods.backbones.lightgcn import LightGCN
from mnar.methods.backbones.mf import MF
from mnar.methods.backbones.ncf import NCF

BACKBONES: dict[str, type[Backbone]] = {backbone.name: backbone for backbone in (MF, NCF, LightGCN, FM)}

__all__ = ["BACKBONES", "Backbone", "Offsets"]
