package gatewaytest

// ExactValues is compact JSON that changes if it passes through a float64 or a map.
const ExactValues = `{"id":9007199254740993,"big":-123456789012345678901234567890,"fine":0.12345678901234567890,"one":1.0,"far":1e400}`
