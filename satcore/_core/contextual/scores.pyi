from typing import final

@final
class Scores: ...
