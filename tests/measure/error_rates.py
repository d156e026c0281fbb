"""How often the bootstrap calls equal methods different, and finds a real difference. All data is simulated."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "reports"))
from test_bootstrap import DESIGNS, share_called_different

for design in DESIGNS:
    equal, apart = share_called_different(design, [0, 0], 2000), share_called_different(design, [0.05, 0], 300)
    print(f"{design:28} equal: {equal:.1%}   0.05 apart: {apart:.0%}", flush=True)
print(f"any of 8 equal methods, like Coat: {share_called_different('like Coat, 5 splits', [0] * 8, 500):.1%}")
