/**
 * The shapes that the other modules share. The data ones are made by `pages.py`.
 *
 * @typedef {[number, number]} Span End exclusive. Characters are counted as Python counts them.
 * @typedef {{example: number, chars?: Span | null, tokens?: Span | null, words?: Span | null}}
 *   Place
 * @typedef {Int32Array} Places Seven numbers an item: example, chars, tokens, words.
 *
 * @typedef {{kind: string, severity: string, total: number, messages: string[], places: Places}}
 *   FindingGroup
 * @typedef {{name: string, title: string, spans: number, needs_label: boolean}} Edit
 * @typedef {{headline: string, examples: string[], edits: Edit[], findings: FindingGroup[],
 *   opening: number, code: boolean, version?: number, undo?: boolean}} Outline
 * @typedef {{example: number, step: number, titles: string[], sentence: string, editable: boolean,
 *   categories: [string, string, string][], panels: any[], overall: number, beside?: Page[],
 *   captions: string[], long_labels: string[], version?: number}} Page The first `overall` steps
 *   are about all examples. `captions` and `long_labels` are those of all steps with a matrix.
 *
 * @typedef {{title: string, text: string, start: number, places: Places, tones: string[],
 *   labels: string[], editable: boolean, is_main: boolean, links_labels: boolean,
 *   dividers: [number, string][]}} TextData
 * @typedef {{title: string, labels: string[], tones: string[], places: Places, flags?: Int32Array,
 *   ids?: Int32Array, pieces?: string[], notes?: string[], changed?: Int32Array, names?: string[],
 *   heat?: Float32Array, first: number, stack?: StripData[]}} StripData
 * @typedef {StripData & {names: string[], heads: Places, tails: Places, ends: Int32Array,
 *   lost: Int32Array | null}} ArcsData
 * @typedef {string | number | string[]} Cell
 * @typedef {{name: string, cells: any, ranges?: Int32Array, numeric: boolean, changed: boolean}} Column
 *   With `ranges`, a cell is a range of `cells`.
 * @typedef {{title: string, columns: Column[], places: Places, flags: Int32Array, wraps: boolean,
 *   code: string[], severities: string[]}} TableData
 * @typedef {{title: string, labels: string[], places: Places, unit: string, limit: number | null,
 *   series: {name: string, tone: string, values: Int32Array | Float32Array}[]}} BarsData
 *
 * @typedef {{name: string, tone: string, value: number | null, reason: string, changed: boolean,
 *   colours: [string, string]}} CellKind
 * @typedef {{type: string, legend: CellKind[], listed: number[], order: number[],
 *   selectors?: [string, string[]][], [rule: string]: any}} LayerData
 * @typedef {{shape: number[], values: Int32Array | Float32Array, levels?: Float32Array}} GlanceData
 *   Layers, heads, rows and columns of small pictures. With `levels`, the values are indices in them.
 * @typedef {{title: string, rows: StripData, columns: StripData, layers: LayerData[],
 *   focus: number[] | null, glance: GlanceData | null, per_head: boolean,
 *   names: Names[][]}} MatrixData `names` has a ladder for each axis, or one for both.
 * @typedef {{pitch: number, noun: string, labels: string[], ranges: Int32Array, at: Float32Array,
 *   lanes: Int32Array}} Names
 * @typedef {{number: number, strip: StripData, ladder: Names[], gutter: number}} Axis The rows are 0.
 * @typedef {Record<string, number | null>} Head An option for each selector, by its name.
 * @typedef {number[]} Box Top, bottom, left and right, in cells; end exclusive.
 * @typedef {number[]} Stride The rows and columns in one block.
 * @typedef {{box: Box, stride: Stride, high: Int32Array | Float32Array, low?: Int32Array,
 *   levels?: any, floor?: number}} Patch With `levels`, `high` arrives as indices in them.
 * @typedef {{box: Box, stride: Stride, height: number, width: number, high: Float32Array,
 *   low: Float32Array}} Blocks The highest and lowest rank in each block, or a heat map's peak.
 *
 * @typedef {object} Host What a view runs in: a kernel's widget, or an exported page.
 * @property {boolean} live Whether there is a kernel to make edits.
 * @property {boolean} [fillsWindow] Whether the view is all that its page shows.
 * @property {() => {example: number, step: number}} position Where the view has been sent.
 * @property {(to: {example?: number, step?: number, selection?: Place | null}) => void} go
 * @property {(head: Head) => void} [keepHead] Tell the kernel what was chosen.
 * @property {(request: {what: string, [key: string]: any}) => Promise<any>} ask
 *
 * @typedef {{extend?: boolean, also?: Place, editable?: boolean}} SelectOptions
 * @typedef {object} Context What a panel may use of the view around it.
 * @property {number} example
 * @property {string[]} longLabels The longest on the axes of any step.
 * @property {boolean} brief Whether it shares the list beside an example with other panels.
 * @property {number} laterMatrices How many follow this panel, which tells them apart across steps.
 * @property {Record<string, any>} memory Kept from step to step: zoom, filters, searches.
 * @property {AbortSignal} signal Aborted when the panel is taken away.
 * @property {() => Theme} theme
 * @property {(tone: string, name?: string) => string} colour As CSS.
 * @property {(places: Place[]) => void} hover
 * @property {(place: Place, options?: SelectOptions) => void} select
 * @property {(place: Place) => Span | null} charsOf
 * @property {LayerData} [base] The cells of the step's matrix, without its overlay.
 * @property {(head: Head) => void} chooseHead
 * @property {(request: object) => Promise<Patch>} patch
 *
 * @typedef {{width: number, height: number, reserved: number, isBeside: boolean}} Room A step's
 *   pixels, the height that the panels other than a matrix need, and whether they lie beside it.
 * @typedef {object} Gallery A matrix's heads, drawn small.
 * @property {HTMLElement} node
 * @property {(width: number, height: number) => boolean} fit True if the legend is to lie beside it.
 * @property {() => void} paint
 *
 * @typedef {object} Panel
 * @property {HTMLElement} node
 * @property {(room: Room) => void} draw Called when the size, the theme or the spelling of tokens changes.
 * @property {(hovered: Place[], selected: Place[]) => void} light
 * @property {(place: Place, gently?: boolean) => void} reveal Gently: only if it is a short scroll.
 * @property {(places: Place[]) => void} resume Put the keyboard's cursor there.
 * @property {() => void} [followHead] Called when another layer or head is chosen.
 *
 * @typedef {{dark: boolean, font: string, get: (name: string) => string}} Theme
 */

export {};
