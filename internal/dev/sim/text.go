package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
)

// ReadTexts loads a file of one message a line, for Workload.Texts.
func ReadTexts(path string) ([]string, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var texts []string
	for line := range strings.Lines(strings.TrimPrefix(string(raw), "\uFEFF")) {
		if line = strings.TrimSpace(line); line != "" {
			texts = append(texts, line)
		}
	}
	if len(texts) == 0 {
		return nil, fmt.Errorf("%s has no text: it needs one message a line", path)
	}
	return texts, nil
}

// sentence strings together common words, rarer ones, names and numbers, so that it neither
// repeats nor compresses much better than real chat. Seven in ten are Chinese.
func sentence(r *rand.Rand) string {
	words, space, stops, name := englishWords, " ", englishStops, englishName
	if r.IntN(10) < 7 {
		words, space, stops, name = chineseWords, "", chineseStops, chineseName
	}
	var text strings.Builder
	for i := range 2 + int(r.ExpFloat64()*7) {
		if i > 0 {
			text.WriteString(space)
		}
		switch n := r.IntN(100); {
		case n < 4:
			text.WriteString(strconv.Itoa(skewed(r, 100000)))
		case n < 14:
			text.WriteString(name(r))
		default:
			text.WriteString(words[skewed(r, len(words))])
		}
		if r.IntN(7) == 0 {
			text.WriteString(pick(r, stops))
		}
	}
	return text.String()
}

func chineseName(r *rand.Rand) string {
	const firstHan, spread = 0x4E00, 6000
	return string([]rune{firstHan + r.Int32N(spread), firstHan + r.Int32N(spread)})
}

func englishName(r *rand.Rand) string {
	name := []byte{byte('A' + r.IntN(26))}
	for range 1 + r.IntN(3) {
		name = append(name, pick(r, []byte("aeiou")), pick(r, []byte("bcdfghklmnprstvz")))
	}
	return string(name)
}

// skewed draws from [0, n), favouring low values: the first hundredth gets a tenth of the draws.
func skewed(r *rand.Rand, n int) int { return int(float64(n) * math.Pow(r.Float64(), 2)) }

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

var (
	chineseStops = []string{"，", "，", "。", "？", "！", "～", "…", "😂", "👍", "🙏"}
	englishStops = []string{",", ",", ".", "?", "!", " :)", " 🎉"}

	chineseWords = strings.Fields(`
		的 我 了 你 是 在 不 好 吗 有 就 我们 这个 一下 可以 吧 也 去 要 都 今天 没有 还 他 她 说 到 看 什么 明天
		现在 已经 知道 时候 那个 谢谢 收到 大家 怎么 下午 晚上 上午 问题 需要 因为 所以 但是 如果 然后 应该 可能 觉得 一起
		哈哈 马上 刚才 等等 记得 麻烦 帮忙 确认 发给 回复 安排 开会 吃饭 下班 上班 回家 出发 到了 路上 堵车 地铁 高铁 机场
		酒店 周末 周一 周三 周五 下周 月底 年初 假期 春节 中秋 生日 快乐 天气 下雨 降温 太热 感冒 医院 休息 睡觉 起床 跑步
		项目 方案 合同 报价 发票 报销 预算 客户 老板 同事 经理 财务 人事 面试 培训 出差 加班 请假 审批 签字 盖章 文件 表格
		邮件 电话 视频 照片 链接 密码 账号 系统 版本 测试 上线 发布 服务器 数据库 接口 日志 故障 修复 需求 设计 进度 延期
		订单 快递 包裹 仓库 库存 发货 退款 付款 转账 红包 优惠 便宜 太贵 质量 样品 工厂 供应商 门店 活动 报名 通知 会议室
		咖啡 奶茶 火锅 烧烤 饺子 面条 米饭 水果 西瓜 蛋糕 外卖 食堂 超市 买菜 做饭 好吃 有点 非常 特别 真的 确实 差不多
		孩子 妈妈 爸爸 老师 同学 朋友 邻居 学校 作业 考试 成绩 毕业 电影 音乐 游戏 比赛 篮球 旅游 爬山 海边 公园 门票
		北京 上海 广州 深圳 杭州 成都 武汉 西安 南京 重庆 楼下 门口 前台 停车场 附近 对面 左边 房租 搬家 装修 钥匙 充电
		开始 结束 继续 取消 修改 提交 下载 打印 整理 讨论 决定 同意 建议 提醒 联系 解释 准备 检查 完成 忘记 找到 试试
		重要 着急 简单 复杂 清楚 方便 合适 顺利 辛苦 抱歉 放心 开心 奇怪 厉害 正常 暂时 尽快 最好 至少 另外 其实 终于`)

	englishWords = strings.Fields(`
		the I you to a is it and we for on that in can have be at this will are not do with me so just ok what my if
		now today tomorrow thanks please yes no get know think need time see good when about there back send call
		meeting lunch home work let sure sorry later morning tonight week still going want check done here how why
		Monday Tuesday Friday weekend holiday birthday weather rain train flight airport hotel taxi traffic office
		project budget invoice contract customer manager team report draft slides review approve deadline schedule
		release server database backup deploy rollback ticket bug fix build test staging password account link email
		order parcel refund payment price discount warehouse supplier sample stock delivery address receipt
		coffee dinner pizza noodles cake groceries kitchen movie concert game football gym beach hiking photos
		kids school teacher homework exam doctor dentist neighbour friend sister parents keys rent charger laptop
		start finish cancel update share print discuss decide agree remind explain prepare forget bring join wait
		urgent simple late early ready busy happy strange great awful almost probably really maybe finally already`)
)
