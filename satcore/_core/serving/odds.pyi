from typing import final

@final
class Odds: ...
