//go:build !linux && !darwin

package control

func roomForBackup(string) (free int64, known bool) { return 0, false }
