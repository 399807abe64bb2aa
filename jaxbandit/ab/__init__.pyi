from .past import read_csv as read_csv
from .readouts import readout as readout
from .study import Study as Study
from .study import plan as plan
