package media

import (
	"image"

	"golang.org/x/image/math/f64"
)

// upright is the EXIF orientation of a picture that needs no turning.
const upright = 1

// turns says how each EXIF orientation is undone: the axes are swapped first, and
// then mirrored. Any other value means upright.
var turns = map[uint16]struct{ swapAxes, mirrorX, mirrorY bool }{
	2: {mirrorX: true},
	3: {mirrorX: true, mirrorY: true},
	4: {mirrorY: true},
	5: {swapAxes: true},
	6: {swapAxes: true, mirrorX: true},
	7: {swapAxes: true, mirrorX: true, mirrorY: true},
	8: {swapAxes: true, mirrorY: true},
}

// turnUpright returns the matrix that scales source to size and then undoes an EXIF
// orientation, and the size that results.
func turnUpright(source image.Rectangle, size image.Point, orientation uint16) (f64.Aff3, image.Point) {
	scaleX := float64(size.X) / float64(source.Dx())
	scaleY := float64(size.Y) / float64(source.Dy())
	x := f64.Vec3{scaleX, 0, -scaleX * float64(source.Min.X)}
	y := f64.Vec3{0, scaleY, -scaleY * float64(source.Min.Y)}
	turn := turns[orientation]
	if turn.swapAxes {
		x, y = y, x
		size = image.Pt(size.Y, size.X)
	}
	if turn.mirrorX {
		x = mirror(x, size.X)
	}
	if turn.mirrorY {
		y = mirror(y, size.Y)
	}
	return f64.Aff3{x[0], x[1], x[2], y[0], y[1], y[2]}, size
}

// mirror makes a row of a matrix count from the far end of an axis.
func mirror(row f64.Vec3, length int) f64.Vec3 {
	return f64.Vec3{-row[0], -row[1], float64(length) - row[2]}
}
