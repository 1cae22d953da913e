package mqtt

import (
	"regexp"
	"strings"
	"sync"
)

// meaning is what the end of a field's name says for certain.
type meaning struct {
	// ending matches the last words of the name, in lower case and joined by spaces.
	ending      *regexp.Regexp
	class, unit string
}

func means(ending, class, unit string) meaning {
	return meaning{ending: regexp.MustCompile(`(^| )(` + ending + `)$`), class: class, unit: unit}
}

// The first match counts. A bare "temperature" or "battery" has none, since a wrong unit
// would be converted, and recorded for good.
var (
	numberMeanings = []meaning{
		means(`celsius|temp(erature)? c`, "temperature", "°C"),
		means(`fahrenheit|temp(erature)? f`, "temperature", "°F"),
		means(`^humidity|relative humidity|humidity (percent|pct)`, "humidity", "%"),
		means(`battery( level)? (percent|pct)`, "battery", "%"),
		means(`percent|pct`, "", "%"),
		means(`hpa|h pa`, "pressure", "hPa"),
		means(`lux`, "illuminance", "lx"),
		means(`watts|power w`, "power", "W"),
		means(`kwh|k wh`, "energy", "kWh"),
		means(`volts|voltage v`, "voltage", "V"),
		means(`amps|amperes`, "current", "A"),
		means(`co2 ppm`, "carbon_dioxide", "ppm"),
		means(`dbm|d bm`, "signal_strength", "dBm"),
	}
	booleanMeanings = []meaning{
		means(`^motion|motion detected`, "motion", ""),
		means(`^occupancy|^occupied`, "occupancy", ""),
		means(`door open`, "door", ""),
		means(`window open`, "window", ""),
		means(`^smoke|smoke detected`, "smoke", ""),
		means(`^leak|water leak`, "moisture", ""),
		means(`^charging|battery charging`, "battery_charging", ""),
	}
	eventMeanings = []meaning{means(`doorbell`, "doorbell", "")}

	// These are compiled on first use, since they would slow every start of the program.
	wordStart = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(\p{Ll}|\pN)(\p{Lu})`)
	})
	wordGap = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`[^\pL\pN]+`)
	})
)

// meaningOf goes by the last name alone, or by all, as in temperature.c. It returns the
// zero meaning if nothing is certain.
func meaningOf(meanings []meaning, names []string) meaning {
	last, all := wordsOf(names[len(names)-1]), wordsOf(strings.Join(names, " "))
	for _, m := range meanings {
		if m.ending.MatchString(last) || m.ending.MatchString(all) {
			return m
		}
	}
	return meaning{}
}

func wordsOf(name string) string {
	return strings.ToLower(wordGap().ReplaceAllString(wordStart().ReplaceAllString(name, "$1 $2"), " "))
}
