from .constraints.base import Constraint as Constraint
from .engine.vocabulary import Vocabulary as Vocabulary
from .errors import ConstraintError as ConstraintError
from .errors import LimitError as LimitError
from .errors import MatcherError as MatcherError
from .errors import MissingExtraError as MissingExtraError
from .errors import WorkbenchError as WorkbenchError

__version__: str
