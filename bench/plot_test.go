package bench

import (
	"flag"
	"fmt"
	"html"
	"os"
	"testing"
)

var plotFile = flag.String("plot", "", "draw the ingress and its rivals in this SVG `file`")

type bar struct {
	name    string
	samples series
	ours    bool
}

// plot draws each median as a bar, and the interquartile range as a line on it.
func plot(b *testing.B, title string, bars []bar) {
	if *plotFile == "" {
		return
	}
	const width, left, right, top, pitch = 720, 190, 60, 48, 30
	var most float64
	for _, bar := range bars {
		most = max(most, bar.samples.quantile(0.75))
	}
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="14" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="26" font-weight="bold">%s</text>
`, width, top+pitch*len(bars)+4, html.EscapeString(title))
	for i, bar := range bars {
		x := func(q float64) float64 { return left + bar.samples.quantile(q)/most*(width-left-right) }
		y, colour := top+pitch*i, "#b4b9c0"
		if bar.ours {
			colour = "#5b9be6"
		}
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+15, html.EscapeString(bar.name))
		svg = fmt.Appendf(svg, `<rect x="%d" y="%d" width="%.0f" height="20" fill="%s"/>`, left, y, x(0.5)-left, colour)
		svg = fmt.Appendf(svg, `<path d="M%.0f %dH%.0f" stroke="#222"/>`, x(0.25), y+10, x(0.75))
		svg = fmt.Appendf(svg, `<text x="%.0f" y="%d">%.0f</text>`+"\n", x(0.75)+6, y+15, bar.samples.quantile(0.5))
	}
	must(b, os.WriteFile(*plotFile, append(svg, "</svg>\n"...), 0o600))
}
