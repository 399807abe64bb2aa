from .curves import optimal as optimal
from .curves import regret as regret
from .curves import reward as reward
from .grid import heat_map as heat_map
from .study import parameter_study as parameter_study
from .totals import final_regret as final_regret
from .totals import pulls as pulls
from .totals import tail as tail

__all__: list[str]
