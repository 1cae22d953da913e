package unsent

import (
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// bootID is the time of the boot as the clock then had it, in units of 100 ns. Setting
// the clock later moves bootTime and bootTimeBias by the same amount.
func bootID() (string, error) {
	var info struct { // SYSTEM_TIMEOFDAY_INFORMATION
		bootTime     int64
		_            [3]int64
		bootTimeBias int64
		_            int64
	}
	err := windows.NtQuerySystemInformation(windows.SystemTimeOfDayInformation, unsafe.Pointer(&info), uint32(unsafe.Sizeof(info)), nil)
	return strconv.FormatInt(info.bootTime-info.bootTimeBias, 10), err
}

func sinceBoot() time.Duration { return windows.DurationSinceBoot() }
