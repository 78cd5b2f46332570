from lt_fast._kernels.neural.float64 import Engine as Engine
from lt_fast._kernels.neural.float64 import Rows as Rows
