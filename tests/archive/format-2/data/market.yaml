format: 1
source: bars.csv
