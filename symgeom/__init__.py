from symgeom.laws.laws import derive, expect
from symgeom.errors import SymgeomError
