package bench

import (
	"fmt"
	"html"
	"io"
	"strings"
)

const (
	chartWidth = 800
	margin     = 20
	lineHeight = 26
	barLeft    = 230
	barWidth   = 300
	barHeight  = 16
)

// The chart brings its own background: the page around it may be dark although the reader's system is not.
const chartStyle = `<style>
text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-weight: 600; font-size: 14px } .ours { font-weight: 600 } .aside { fill: #59636e } .small { font-size: 11px }
.card { fill: #ffffff; stroke: #d1d9e0 } .lakeferry { fill: #0969da } .peer { fill: #818b98 }
.floor { fill: none; stroke: #818b98 } .spread { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
text { fill: #f0f6fc } .aside { fill: #9198a1 } .card { fill: #0d1117; stroke: #3d444d } .lakeferry { fill: #4493f8 } .spread { stroke: #f0f6fc }
}
</style>`

// WriteSVG writes a bar chart of the seconds that each result took, for light and dark pages.
func (r Report) WriteSVG(w io.Writer) error {
	c := chart{y: margin}
	for _, workload := range r.Workloads {
		c.panel(workload)
	}
	c.text(margin, "aside small", "Shorter is faster. Hollow bars only read from Postgres. Lines span the fastest and the slowest run.")
	c.y += 16
	c.text(margin, "aside small", r.conditions())
	height := c.y + barHeight + margin
	_, err := fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Seconds that lakeferry and its baselines took</title>
%[3]s
<rect class="card" x="0.5" y="0.5" width="%[4]d" height="%[5]d" rx="6"/>
%[6]s</svg>
`, chartWidth, height, chartStyle, chartWidth-1, height-1, c.body.String())
	return err
}

// chart draws from top to bottom. y is the top of the current line.
type chart struct {
	body strings.Builder
	y    int
}

func (c *chart) text(x float64, class, text string) {
	fmt.Fprintf(&c.body, `<text class="%s" x="%.1f" y="%d">%s</text>`+"\n", class, x, c.y+barHeight-3, html.EscapeString(plain(text)))
}

// panel scales a workload's bars to its slowest run. A sample's time does not compare, so it gets no bar.
func (c *chart) panel(w Workload) {
	c.text(margin, "title", w.title())
	c.y += lineHeight
	var slowest float64
	for _, r := range w.Results {
		if r.SampleRows == 0 {
			slowest = max(slowest, r.MaxSeconds)
		}
	}
	for i, r := range w.Results {
		rival := w.rival(r)
		textClass := ""
		barClass := "peer"
		if i == 0 {
			textClass = "ours"
			barClass = "lakeferry"
		} else if rival.floor {
			barClass = "floor"
		}
		c.text(margin, textClass, rival.label)
		switch {
		case r.Status != statusOK:
			c.text(barLeft, "aside", r.seconds())
		case r.Following != nil:
			c.text(barLeft, textClass, fmt.Sprintf("99%% visible within %s s, at %s transactions a second",
				figure(r.Following.P99LagSeconds), figure(r.Following.TransactionsPerSecond)))
		case r.SampleRows > 0:
			c.text(barLeft, "aside", fmt.Sprintf("%s changes a second, over the first %d", figure(r.RowsPerSecond), r.SampleRows))
		default:
			c.text(c.bar(r, barClass, barWidth/slowest)+8, textClass, figure(r.Seconds)+" s")
		}
		if r.Speedup > 0 {
			c.text(barLeft+barWidth+75, "aside", "lakeferry: "+r.verdict())
		}
		c.y += lineHeight
	}
	c.y += lineHeight / 2
}

// bar returns the right end of what it drew.
func (c *chart) bar(r Result, class string, perSecond float64) float64 {
	fmt.Fprintf(&c.body, `<rect class="%s" x="%d" y="%d" width="%.1f" height="%d" rx="2"/>`+"\n", class, barLeft, c.y, r.Seconds*perSecond, barHeight)
	from := barLeft + r.MinSeconds*perSecond
	to := barLeft + r.MaxSeconds*perSecond
	if to > from {
		fmt.Fprintf(&c.body, `<line class="spread" x1="%.1f" x2="%.1f" y1="%[3]d" y2="%[3]d"/>`+"\n", from, to, c.y+barHeight/2)
	}
	return to
}
