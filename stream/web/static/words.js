// Every label, in English and Chinese.
const LABELS = {
  now: ["Now", "当前"],
  weights: ["Weights", "权重"],
  health: ["Health", "运行状况"],
  search: ["Search, or explain any phrase", "搜索或解释任意短语"],
  otherLanguage: ["中文", "English"],
  dark: ["Dark", "深色"],
  light: ["Light", "浅色"],
  trending: ["Trending", "正在升温"],
  phrases: ["Top phrases", "优质短语"],
  watched: ["Watched", "关注的短语"],
  newest: ["Newest documents", "最新文档"],
  matches: ["Listed phrases that match", "榜单中的匹配项"],
  phrase: ["Phrase", "短语"],
  movement: ["Change", "变化"],
  new: ["new", "新"],
  score: ["Score", "得分"],
  count: ["Count", "次数"],
  documents: ["Documents", "文档数"],
  recent: ["Recent", "近期"],
  expected: ["Expected", "预期"],
  feature: ["Feature", "特征"],
  value: ["Value", "数值"],
  weight: ["Weight", "权重"],
  penalty: ["Penalty", "惩罚因子"],
  part: ["Part", "贡献"],
  baseline: ["baseline", "基准"],
  breakdown: ["How its score adds up", "得分构成"],
  series: ["Documents over the window", "窗口内的文档数"],
  peak: ["up to {0} in {1}", "每 {1} 最多 {0} 篇"],
  examples: ["Examples", "示例文档"],
  noExamples: ["None of the newest documents has it.", "最新的文档中没有这个短语。"],
  source: ["source", "原文"],
  overTime: ["Weights and penalties since {0}", "{0} 以来的权重与惩罚因子"],
  correlations: ["Correlations between features", "特征相关矩阵"],
  correlationKey: ["Blue is positive and red negative. The more a feature repeats the others, the lower its penalty factor.", "蓝色为正，红色为负。与其他特征越相关，惩罚因子越低。"],
  inputs: ["Inputs", "输入"],
  lists: ["Phrase lists", "短语列表"],
  badLists: ["A phrase list has a problem. See Health.", "短语列表有误，详见“运行状况”。"],
  outputs: ["Outputs", "输出"],
  name: ["Name", "名称"],
  state: ["State", "状态"],
  working: ["working", "正常"],
  heard: ["Last heard", "最近响应"],
  totals: ["Records", "记录"],
  accepted: ["accepted", "已计入"],
  waiting: ["waiting", "等待中"],
  rejected: ["rejected: {0}", "已拒收：{0}"],
  redated: ["counted at the stream's time: {0}", "按数据流的时间计入：{0}"],
  story: ["{0} documents, {1} expected · since {2}", "{0} 篇，预期 {1} 篇 · 始于 {2}"],
  authors: [" · {0} authors", " · {0} 位作者"],
  inStory: ["Trending under “{0}”.", "正随“{0}”升温。"],
  figures: ["{0} times in {1} documents", "在 {1} 篇文档中出现 {0} 次"],
  facts: ["{0} documents in the window ({1}) · trends over the last {2}", "窗口（{1}）内有 {0} 篇文档 · 趋势取最近 {2}"],
  age: [" · newest document {0}", " · 最新文档：{0}"],
  synthetic: ["This is a synthetic feed. None of it is news.", "这是合成的演示数据，并非真实新闻。"],
  loading: ["Loading…", "加载中…"],
  compiling: ["Compiling kernels for this machine. This happens once, and takes under a minute.", "正在为本机编译内核。只需一次，不到一分钟。"],
  starting: ["Waiting for the first snapshot…", "正在等待第一份快照…"],
  offline: ["The miner cannot be reached, so this may be out of date. Reconnecting…", "无法连接，内容可能已过时。正在重连…"],
  stalled: ["The last snapshot was {0}, so this may be out of date.", "上一份快照在{0}，内容可能已过时。"],
  old: ["The newest document is from {0}.", "最新的文档来自{0}。"],
  failing: ["Failing: {0} of {1} inputs. See Health.", "{1} 个输入中有 {0} 个出错，详见“运行状况”。"],
  pruned: [" · at the memory limit: counts may be up to {0} low", " · 已达内存上限：计数最多偏低 {0}"],
  noDocuments: ["There are no documents in the window yet.", "窗口内还没有文档。"],
  fewDocuments: ["Warming up: a phrase is listed once it has occurred {0} times.", "预热中：短语出现 {0} 次后才会上榜。"],
  warming: ["Warming up: trends need earlier documents to compare with.", "预热中：需要更早的文档作为对照。"],
  quiet: ["Nothing is trending.", "目前没有升温的话题。"],
};

// The server gives each reason in English.
const REASONS_IN_CHINESE = {
  listed: "在榜单中排第 {0} 名。",
  top: "未进入榜单：得分 {0}，末位为 {1}。",
  min_count: "出现 {0} 次，至少需要 {1} 次。",
  min_pmi: "点互信息为 {0}，至少需要 {1}。",
  max_words: "有 {0} 个词，最多允许 {1} 个。",
  min_words: "词数太少。",
  block: "已被屏蔽。",
  stop_word_at_edge: "以停用词开头或结尾。",
  clause: "像句子而不像短语。",
  quantity: "是数量表达。",
  date: "只含数字、单位或时间词。",
  modifier: "几乎总是修饰后面的词。",
  runs_on: "只是更长文本的一段。",
  spelling: "是不在词表中的单词。",
  fragment: "几乎总是出现在更长的短语中。",
  padded: "只是在更好的短语上多加了词。",
  split: "部分出现在别名中、跨越标点或位于更长的词内，单一形式的次数不够。",
  duplicate: "有近似的短语得分更高。",
};

const NOTICES_IN_CHINESE = {
  dropped: "最近 {1} 篇文档中有 {0} 篇被丢弃：{2}",
  redated: "最近 {1} 篇文档中有 {0} 篇未按自身的时间计入：{2}",
  doubted: "最后几篇文档的时间比其他文档晚 {0}。在更多文档证实之前，它们按其他文档的时间计入。",
  ahead: "文档的时间比时钟超前 {0}。如果是当地时间，请指定 --time-zone。",
};
const CAUSES_IN_CHINESE = {
  late: "它们早于窗口。请加长 --window，或按时间排序输入。",
  bad_time: "时间无法识别。请使用 ISO 8601，或用 --time-field 指定字段。",
  ambiguous_date: "日期有两种读法。请写成 2027-01-31，或指定 --date-order。",
  too_far_ahead: "它们超前于时钟或其他文档。如果是当地时间，请指定 --time-zone。",
  no_text_field: "没有正文字段。请用 --text-field 指定。",
  bad_encoding: "无法解码。请用 --encoding 指定编码。",
};

export const language = () => {
  const asked = new URLSearchParams(location.search).get("lang") ?? navigator.language;
  return asked.startsWith("zh") ? "zh" : "en";
};

const fill = (text, values) => text.replace(/\{(\d)\}/g, (_, place) => values[place]);

export const say = (key, ...values) => fill(LABELS[key][language() === "zh" ? 1 : 0], values);

export function reason({ rule, reason, value, limit }) {
  if (language() === "zh" && rule in REASONS_IN_CHINESE) {
    return fill(REASONS_IN_CHINESE[rule], [value, limit].map((each) => number(each ?? 0, 2)));
  }
  return `${reason[0].toUpperCase()}${reason.slice(1)}.`;
}

export function notice({ kind, reason, text, values }) {
  if (language() !== "zh") return `${text[0].toUpperCase()}${text.slice(1)}.`;
  const figures = values.map((value) => (reason ? number(value) : duration(value)));
  return fill(NOTICES_IN_CHINESE[kind], [...figures, CAUSES_IN_CHINESE[reason] ?? `${reason}。`]);
}

export const number = (value, most = 0, least = 0) =>
  value.toLocaleString(language(), { maximumFractionDigits: most, minimumFractionDigits: least });

export function clock(stamp) {
  const time = new Date(stamp);
  const today = new Date();
  const day = time.toDateString() === today.toDateString() ? {} : { month: "short", day: "numeric" };
  const year = time.getFullYear() === today.getFullYear() ? {} : { year: "numeric" };
  return time.toLocaleString(language(), { ...year, ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}

const UNITS = [["year", 31536000], ["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

function inUnits(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? UNITS.at(-1);
  return [Math.round(seconds / size), unit];
}

export function ago(seconds) {
  const [count, unit] = inUnits(seconds);
  return new Intl.RelativeTimeFormat(language()).format(-count, unit);
}

export function duration(seconds) {
  const [count, unit] = inUnits(seconds);
  return count.toLocaleString(language(), { style: "unit", unit, unitDisplay: "long" });
}
