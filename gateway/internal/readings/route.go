package readings

// Route returns the names that lead to the field, each after the byte 0xff. Unlike Path,
// it differs for any two fields of a value.
func (f Field) Route() string { return string(f.route) }

// RouteMark comes before each name of a Route.
const RouteMark = routeMark
